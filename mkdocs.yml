# `make docs` builds the manual into site/. It loads nothing from the network, and opens straight from the disk.
site_name: kneekit
use_directory_urls: false
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Get started:
      - get-started/tutorial.md
  - How-to guides:
      - how-to/competition.md
      - how-to/bundle.md
      - how-to/hospital.md
      - how-to/volumes.md
      - how-to/evaluation.md
      - how-to/daily.md
      - how-to/export.md
      - how-to/your-model.md
      - how-to/weights.md
      - how-to/where.md
      - how-to/reports.md
      - how-to/llm-reader.md
      - how-to/review.md
      - how-to/testing.md
  - The lab:
      - how-to/lab.md
      - how-to/lab-compare.md
      - how-to/lab-fuse.md
      - how-to/lab-train.md
  - Reference:
      - reference/recipes.md
      - reference/formats.md
      - reference/notices.md
      - reference/dicom.md
      - reference/phantom.md
      - reference/performance.md
      - reference/glossary.md
  - Explanation:
      - explanation/architecture.md
      - explanation/silent-failures.md
      - explanation/trace-penalty.md
