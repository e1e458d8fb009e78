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

extra_css: [manual.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { returns_multiple_items: false, warn_missing_types: false }
            docstring_section_style: list
            extensions: [scripts/docstrings.py]
            heading_level: 3
            line_length: 88
            members: false  # a class shows only the members that api.md lists
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Get started:
      - get-started/install.md
      - get-started/tutorial.md
  - How-to guides:
      - how-to/competition.md
      - how-to/hospital.md
      - how-to/your-findings.md
      - how-to/your-model.md
      - how-to/labels.md
      - how-to/llm-reader.md
      - how-to/review.md
      - how-to/evaluation.md
      - how-to/daily.md
      - how-to/weights.md
      - how-to/locations.md
      - how-to/export.md
      - how-to/bundle.md
      - how-to/testing.md
  - The lab:
      - how-to/lab.md
      - how-to/lab-compare.md
      - how-to/lab-fuse.md
      - how-to/lab-train.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/recipes.md
      - reference/results.md
      - reference/formats.md
      - reference/notices.md
      - reference/tables.md
      - reference/dicom.md
      - reference/volume-lists.md
      - reference/report-reader.md
      - reference/lexicons.md
      - reference/llm.md
      - reference/quirks.md
      - reference/phantom.md
      - reference/performance.md
      - reference/glossary.md
  - Explanation:
      - explanation/architecture.md
      - explanation/silent-failures.md
      - explanation/privacy.md
      - explanation/statistics.md
      - explanation/trace-penalty.md
