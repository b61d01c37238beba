# A project calls this workflow to build its wheels, each one spread over several runners.
# docs/guides/shards.md shows how. gpuwheel is checked out beside the project, at this file's commit.
name: wheels
on:
  workflow_call:
    inputs:
      within:
        description: How long a build from nothing should take. It decides the number of shards.
        type: string
        default: 30m
      shards:
        description: The number of shards for each build, in place of `within`.
        type: string
        default: ""
      backend:
        description: The backends, as for --backend. By default, the config's.
        type: string
        default: ""
      folder:
        description: The folder of the repository that has the project or its gpuwheel.toml.
        type: string
        default: .
      args:
        description: >-
          More options for both `gpuwheel plan` and `gpuwheel build`, such as --python or --arch.
          Set platforms, link modes, CPU levels and releases of torch in the config.
        type: string
        default: ""

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      builds: ${{ steps.plan.outputs.builds }}
      shards: ${{ steps.plan.outputs.shards }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: { path: project, submodules: recursive, fetch-depth: 0, persist-credentials: false }
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: gpuwheel
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - uses: ./gpuwheel
        with: { build: false }
      - id: plan
        env:
          ARGS: ${{ inputs.args }}
          BACKEND: ${{ inputs.backend }}
          FOLDER: ${{ inputs.folder }}
          SHARDS: ${{ inputs.shards }}
          WITHIN: ${{ inputs.within }}
        run: |
          plan() { xargs gpuwheel plan "project/$FOLDER" --matrix ${BACKEND:+"--backend=$BACKEND"} "$@" <<<"$ARGS"; }
          builds=$(plan)
          if [ -n "$SHARDS" ]; then shards=$(plan --shards="$SHARDS"); else shards=$(plan --within="$WITHIN"); fi
          printf '%s\n' "builds=$builds" "shards=$shards" >>"$GITHUB_OUTPUT"

  shard:
    needs: plan
    if: fromJSON(needs.plan.outputs.shards).include[0]
    runs-on: ${{ matrix.runner }}
    continue-on-error: true # The build compiles what a lost shard has left.
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: { path: project, submodules: recursive, fetch-depth: 0, persist-credentials: false }
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: gpuwheel
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - uses: ./gpuwheel
        with:
          source: project/${{ inputs.folder }}
          args: ${{ inputs.args }}
          backend: ${{ matrix.backend }}
          platform: ${{ matrix.platform }}
          link: ${{ matrix.link }}
          cpu: ${{ matrix.cpu }}
          torch: ${{ matrix.torch }}
          shard: ${{ matrix.shard }}

  build:
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.builds) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: { path: project, submodules: recursive, fetch-depth: 0, persist-credentials: false }
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: gpuwheel
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          persist-credentials: false
      - uses: ./gpuwheel
        with:
          source: project/${{ inputs.folder }}
          args: ${{ inputs.args }}
          backend: ${{ matrix.backend }}
          platform: ${{ matrix.platform }}
          link: ${{ matrix.link }}
          cpu: ${{ matrix.cpu }}
          torch: ${{ matrix.torch }}
          from-shards: true
