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
  - Getting started: [tutorial.md, switching.md, troubleshooting.md]
  - Sweeping: [commands.md, stages.md, editing.md, sweeps.md, questions.md, own-task.md, cluster.md]
  - Results: [watching.md, report.md, store.md]
  - The studies: [multimodal.md, seq2seq.md, metrics.md, reproduction.md]
  - Reference: [api.md, performance.md, architecture.md]
extra_css: [tables.css]
