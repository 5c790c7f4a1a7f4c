# For Zensical, which reads MkDocs's format. gather.py puts this into build/docs, beside the pages.
site_name: Headrace
site_description: Fast, exact loading and preprocessing of machine-learning data
docs_dir: pages
use_directory_urls: false
theme:
  name: material
  font: false  # Readers' browsers would fetch it from a third party.
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../python]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            show_signature_annotations: true
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            filters: ["!^_"]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that a code host makes, so that links work in both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
nav:
  - Headrace: README.md
  - Start:
      - Installing: docs/installing.md
      - The first ten minutes: docs/start.md
      - The DataLoader: docs/dataloader.md
      - Trainers: docs/trainers.md
      - DALI programs: docs/dali.md
      - Performance: docs/performance.md
  - Scale out:
      - Clusters: docs/cluster.md
      - Ray: docs/ray.md
      - Slurm, Kubernetes and systemd: docs/deployment.md
      - GPUs: docs/gpu.md
  - Pipelines:
      - Python: docs/python.md
      - Coming from DALI or torchvision: docs/migrating.md
      - Pipeline files: docs/pipeline-files.md
      - Expressions and conditionals: docs/expressions.md
  - Data:
      - Datasets: docs/datasets.md
      - Parquet: docs/parquet.md
      - Tokens: docs/tokens.md
      - Video: docs/video.md
      - Robotics: docs/lerobot.md
      - Sound: docs/sound.md
      - Indexes: docs/indexes.md
      - Servers and credentials: docs/storage.md
  - Reference:
      - Python API: docs/python-api.md
      - Operators: docs/operators.md
      - DALI's operators: docs/dali-operators.md
      - Command line: docs/command-line.md
      - Benchmarks: docs/benchmarks.md
      - Changelog: CHANGELOG.md
  - Extend:
      - Embedding: docs/embedding.md
      - Writing operators: docs/writing-operators.md
      - Plugins: docs/plugins.md
      - Architecture: docs/architecture.md
      - Releasing: docs/releasing.md
