on: workflow_dispatch
jobs:
  plan:
    runs-on: ubuntu-latest
    outputs: { matrix: "${{ steps.plan.outputs.matrix }}" }
    steps:
      - uses: actions/checkout@v7
        with: { fetch-depth: 0 }
      - uses: OWNER/gpuwheel@main
        with: { build: false }
      - id: plan
        run: matrix=$(gpuwheel plan --matrix) && echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
  wheels:
    needs: plan
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v7
        with: { fetch-depth: 0 }
      - uses: OWNER/gpuwheel@main
        with:
          backend: ${{ matrix.backend }}
          platform: ${{ matrix.platform }}
          link: ${{ matrix.link }}
  publish:
    needs: wheels
    runs-on: ubuntu-latest
    permissions: { contents: write }
    steps:
      - uses: OWNER/gpuwheel@main
        with: { build: false }
      - uses: actions/download-artifact@v8
        with: { pattern: gpuwheel-*, path: dist }
      - run: gpuwheel publish dist/* --github "$GITHUB_REPOSITORY" --pages gh-pages
        env:
          GITHUB_TOKEN: ${{ github.token }}
