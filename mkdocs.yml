site_name: jaxfourier
strict: true
use_directory_urls: false # so that the built pages also open from a folder
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/pages.py]
exclude_docs: "*.py*"
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            inherited_members: true
            show_root_heading: true
            show_source: false
            docstring_options:
              warn_missing_types: false
            extensions: [docs/pages.py:Examples]
nav:
  - index.md
  - Using it: [choosing.md, conventions.md, recipes.md, experiments.md, spaces.md, targets.md, audit.md, measures.md, shapley.md, circuits.md, scaling.md]
  - Reference: [api.md, reference.md, format.md, changelog.md]
  - How it works: [algorithms.md, prefix.md, search.md, proofs.md, performance.md, comparison.md, architecture.md, testing.md]
