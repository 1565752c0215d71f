site_name: gensweep
strict: true
use_directory_urls: false
hooks: [docs/site_hooks.py]
exclude_docs: "*.py"
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn, unrecognized_links: warn, absolute_links: warn, omitted_files: warn}
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.links]
          options: {show_source: false, show_root_heading: true, show_root_full_path: false}
nav:
  - Home: index.md
  - Get started: [tutorial.md, switching.md]
  - Sweep a script: [commands.md, sweeps.md, own-task.md, watching.md]
  - Add stages: stages.md
  - Edit your code: editing.md
  - Bring runs: bringing.md
  - Ask a question: questions.md
  - Make the paper's figures: report.md
  - Use a cluster: cluster.md
  - When something fails: troubleshooting.md
  - The studies: [multimodal.md, seq2seq.md, metrics.md, reproduction.md]
  - Reference: [keys.md, methods.md, api.md, store.md, performance.md, architecture.md]
extra_css: [tables.css]
