// On a phone the evidence would fill dozens of screens, so its sections start closed.
addEventListener("DOMContentLoaded", () => {
  if (innerWidth > 600) return;
  for (const section of document.querySelectorAll(".section")) section.open = false;
});

// MLflow shows this page in a frame that may follow no link, not even to a place in the page.
const isFramed = window.self !== window.top;
document.documentElement.classList.toggle("framed", isFramed);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const target = link && document.getElementById(link.getAttribute("href").slice(1));
  target?.closest(".section")?.setAttribute("open", "");
  if (link && isFramed) {
    event.preventDefault();
    target?.scrollIntoView();
  }
});
