// MLflow shows this page in a frame that may follow no link, not even to a place in the page.
if (window.self !== window.top) {
  document.documentElement.classList.add("framed");
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link) {
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1))?.scrollIntoView();
    }
  });
}
