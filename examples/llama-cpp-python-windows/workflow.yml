on: workflow_dispatch
jobs:
  wheels:
    runs-on: ubuntu-latest
    permissions: { contents: write }
    steps:
      - uses: actions/checkout@v7
        with: { fetch-depth: 0 }
      - uses: OWNER/gpuwheel@main
      - run: gpuwheel publish --github "$GITHUB_REPOSITORY"
        env:
          GITHUB_TOKEN: ${{ github.token }}
