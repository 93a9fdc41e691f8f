name: Data checks
on:
  schedule:
    - cron: "15 6 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: The id of a finding to accept
      new_normal:
        description: The change will last
        type: boolean
      note:
        description: Why
permissions:
  contents: read
concurrency: outliers # one run at a time has the history
jobs:
  check:
    runs-on: ubuntu-latest
    env:
      # A cache cannot be overwritten, and a re-run keeps its run_id.
      HISTORY_KEY: outliers-history-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # which names polars-outliers[notify]
      - id: history
        uses: actions/cache/restore@v5
        with:
          path: checks.history.sqlite
          key: ${{ env.HISTORY_KEY }}
          restore-keys: outliers-history-
      - if: inputs.accept
        env: # so that the shell takes what was typed as text
          FINDING: ${{ inputs.accept }}
          NEW_NORMAL: ${{ inputs.new_normal && 'yes' || '' }}
          NOTE: ${{ inputs.note }}
        run: polars-outliers accept ${NEW_NORMAL:+--new-normal} --note="$NOTE" -- checks.toml "$FINDING"
      - run: polars-outliers check checks.toml -o evidence
        env:
          SLACK_URL: ${{ secrets.SLACK_URL }}
      - if: always() && steps.history.outcome == 'success'
        uses: actions/cache/save@v5
        with:
          path: checks.history.sqlite
          key: ${{ env.HISTORY_KEY }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: evidence-${{ github.run_attempt }}
          path: |
            evidence
            checks.history.sqlite
