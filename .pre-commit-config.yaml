# The hooks run the tools of the `lint` extra, so they match what .ci/run checks.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^undercal/
        pass_filenames: false
      - id: lint-imports
        name: import contract
        entry: lint-imports
        language: system
        files: ^undercal/
        pass_filenames: false
