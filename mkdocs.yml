site_name: Onlooker
site_dir: .cache/site
use_directory_urls: false
strict: true
hooks: [tools/home_page.py]
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial:
      - tutorial.md
  - Concepts:
      - concepts.md
      - threats.md
  - How-to:
      - usage.md
      - inconclusive.md
      - replay.md
      - dispute.md
      - any-agent.md
      - adapters.md
      - check.md
      - reward.md
      - harbor.md
      - inspect.md
      - integrations.md
      - rules.md
      - policies.md
      - cage.md
      - daemon.md
      - fleet.md
      - trials.md
      - probe.md
      - go.md
  - Reference:
      - commands.md
      - python.md
      - rule-list.md
      - packs.md
      - facts.md
      - gaps.md
      - metrics.md
      - clients.md
      - last-words.md
      - wire.md
      - capture.md
      - evidence.md
      - format.md
      - performance.md
  - Contributing:
      - development.md
