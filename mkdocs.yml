site_name: robustreg
site_description: Regression on features that cannot be trusted
# The site can be read from disk, and loads nothing from other hosts.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [style.css]
# The navigation and the pages of the API come from here.
hooks: [docs/hooks.py]
exclude_docs: |
  /hooks.py
  __pycache__/
watch: [robustreg, README.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_source: false
