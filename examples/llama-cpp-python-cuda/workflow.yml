on: workflow_dispatch
jobs:
  wheels:
    uses: OWNER/gpuwheel/.github/workflows/wheels.yml@main
    with: { shards: "20" }
  publish:
    needs: wheels
    runs-on: ubuntu-latest
    permissions: { contents: write }
    steps:
      - uses: actions/checkout@v7
        with: { fetch-depth: 0 }
      - uses: OWNER/gpuwheel@main
        with: { build: false }
      - uses: actions/download-artifact@v8
        with: { pattern: gpuwheel-*, path: dist, merge-multiple: true }
      - run: gpuwheel publish --github "$GITHUB_REPOSITORY"
        env:
          GITHUB_TOKEN: ${{ github.token }}
