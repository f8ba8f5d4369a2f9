site_name: cll_jax
site_description: Learning from noisy complementary labels, in JAX
# Pages link to each other's files, so that site/index.html opens without a server.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

nav:
  - index.md
  - Guide:
      - Your own data:
          - guide/labels.md
          - guide/own-data.md
          - guide/files.md
          - guide/columns.md
          - guide/pictures-and-text.md
          - guide/collecting-labels.md
          - guide/asking.md
          - guide/labelling-page.md
          - guide/classes.md
          - guide/estimator.md
          - guide/report.md
          - guide/export.md
          - guide/auto.md
          - guide/deep.md
      - Research:
          - guide/maths.md
          - guide/methods.md
          - guide/running.md
          - guide/noise.md
          - guide/extending.md
          - guide/accelerators.md
          - guide/datasets.md
  - Reference:
      - reference/python.md
      - reference/commands.md
      - reference/model-files.md
      - reference/result-files.md
      - architecture.md
  - Results:
      - results/auto.md
      - results/deep.md
      - results/label-sources.md
      - results/questions.md
      - results/encoders.md
      - results/tables.md
      - results/memory.md
      - results/coverage.md
      - results/label-curve.md
      - results/methods.md
      - results/reproduction.md
      - results/performance.md
      - results/data.md

# `make docs` fails on a page that the navigation lacks, and on a link that leads nowhere.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks:
  - docs/reference/generate.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            filters: public
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
