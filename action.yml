name: gpuwheel
description: Build, repair, check and smoke-test Python wheels with GPU code, and keep the cache between runs.

inputs:
  backend:
    description: cuda, rocm, sycl, vulkan, metal, cpu or all, as for --backend. By default, the config's.
    default: ""
  platform:
    description: A platform such as linux, windows or macos-arm64, as for --platform. By default, the config's.
    default: ""
  link:
    description: dynamic or static, as for --link. By default, the config's.
    default: ""
  cpu:
    description: A CPU level such as avx2, as for --cpu. By default, the config's.
    default: ""
  torch:
    description: For an extension of torch, a release such as 2.11, as for --torch. By default, the config's.
    default: ""
  source:
    description: A folder, an sdist, name==version, or a git URL@ref. By default, the checkout.
    default: ""
  args:
    description: More options of `gpuwheel build`. Quotes keep words together, and no shell reads them.
    default: ""
  engine:
    description: local, host or dagger. By default, local on Linux and host elsewhere.
    default: ""
  output:
    description: The folder for the wheels and their records.
    default: dist
  deadline:
    description: How long the build may take. Leave time to save the cache before the job's own limit.
    default: 5h30m
  cache-size:
    description: >-
      The largest size of the saved cache. With 0, no cache is restored or saved. In a matrix of more
      than four jobs the default is lowered, so that their caches together stay under GitHub's 10 GB.
    default: 2GB
  shard:
    description: >-
      A share such as 3/8, as for --shard. The job then makes no wheel and saves no cache. It keeps
      its share as an artifact, for a later job that has `from-shards` and otherwise the same inputs.
    default: ""
  from-shards:
    description: With true, the build first takes the shares that this run's `shard` jobs have left.
    default: "false"
  provenance:
    description: >-
      With true, GitHub signs and stores the build provenance of the wheels and the sdists. The job
      needs the permissions `id-token: write` and `attestations: write`.
    default: "false"
  label:
    description: >-
      Text that gives this build its own artifact and cache. Only builds that have the same inputs,
      job and matrix values need it, as when a reusable workflow is called twice.
    default: ""
  build:
    description: With false, gpuwheel is only installed, for a later step to run.
    default: "true"

outputs:
  artifact:
    description: The name of the artifact that holds the output folder.
    value: ${{ steps.setup.outputs.name }}

runs:
  using: composite
  steps:
    - name: Check that provenance can be signed
      if: inputs.build == 'true' && inputs.provenance != 'false' && inputs.provenance != ''
      shell: bash
      env:
        IS_TRUE: ${{ inputs.provenance == 'true' }}
      run: |
        if [ "$IS_TRUE" != true ]; then
          echo "::error::The input provenance must be true or false."
          exit 2
        elif [ -z "${ACTIONS_ID_TOKEN_REQUEST_URL:-}" ]; then
          echo "::error::For provenance, give the job the permissions id-token: write and attestations: write."
          exit 2
        fi

    - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        enable-cache: false
        ignore-empty-workdir: true

    - name: Install gpuwheel
      id: setup
      shell: bash
      env:
        BACKEND: ${{ inputs.backend }}
        ENGINE: ${{ inputs.engine }}
        MATRIX: ${{ toJSON(matrix) }} ${{ inputs.label }}
        REST: ${{ inputs.platform }} ${{ inputs.source }} ${{ inputs.args }} ${{ inputs.engine }} ${{ inputs.output }}
        JOB: ${{ github.job }}
        JOINS: ${{ inputs.from-shards == 'true' }}
        SHARD: ${{ inputs.shard }}
        VARIANT: ${{ inputs.link }}${{ inputs.cpu }}${{ inputs.torch }}
      run: |
        export UV_TOOL_DIR="$RUNNER_TEMP/gpuwheel/tool" UV_TOOL_BIN_DIR="$RUNNER_TEMP/gpuwheel/bin"
        # Install the versions that gpuwheel is tested with, so that no new release can break a job.
        # `uv tool install` does not read the pins in a pyproject.toml, so they are copied to files.
        mkdir -p "$RUNNER_TEMP/gpuwheel" && cd "$RUNNER_TEMP/gpuwheel"
        for list in constraint build-constraint; do
          sed -n "/^$list-dependencies/,/^]/p" "$GITHUB_ACTION_PATH/pyproject.toml" | cut -s -d'"' -f2 >"$list.txt"
        done
        uv --no-config tool install --quiet --python '>=3.11' \
          --constraints constraint.txt --build-constraints build-constraint.txt "$GITHUB_ACTION_PATH"
        echo "$UV_TOOL_BIN_DIR" >>"$GITHUB_PATH"
        # Some characters are not allowed in a cache's key or an artifact's name.
        label=$(printf %s "${BACKEND:-config}" | tr -c 'A-Za-z0-9.+' _)
        digest() { printf %s "$1" | git hash-object --stdin | cut -c1-8; }
        # Shards and their join are different jobs, and must find each other's artifacts and cache.
        if [ -n "$SHARD" ] || [ "$JOINS" = true ]; then JOB=shards; fi
        family=gpuwheel-$label-$RUNNER_OS-$RUNNER_ARCH-$(digest "$REST $JOB$VARIANT")
        # The jobs of a matrix can have the same inputs, and differ in a runner or an earlier step.
        name=${SHARD:+shard-of-}$family-$(digest "$MATRIX$SHARD")
        [ "$RUNNER_OS" = Linux ] && usual=local || usual=host
        printf '%s\n' "family=$family" "name=$name" "engine=${ENGINE:-$usual}" >>"$GITHUB_OUTPUT"
        # MSVC rejects paths longer than 260 characters, so the cache gets a short one.
        if [ "$RUNNER_OS" = Windows ] && [ -z "${GPUWHEEL_CACHE_DIR:-}" ]; then
          echo "GPUWHEEL_CACHE_DIR=$RUNNER_TEMP/gw" >>"$GITHUB_ENV"
        fi

    - name: Allow the sandbox
      if: inputs.build == 'true' && steps.setup.outputs.engine == 'local'
      shell: bash
      run: |
        setting=kernel.apparmor_restrict_unprivileged_userns
        if [ "$(sysctl -n "$setting" 2>/dev/null)" = 1 ]; then
          sudo -n sysctl -w "$setting=0" || true # If this fails, gpuwheel's error lists the alternatives.
        fi

    - name: Restore the cache
      if: inputs.build == 'true' && inputs.cache-size != '0'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/gpuwheel-cache.zip
        key: ${{ steps.setup.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          ${{ steps.setup.outputs.name }}-
          ${{ steps.setup.outputs.family }}-

    - name: Import the cache
      if: inputs.build == 'true' && inputs.cache-size != '0'
      shell: bash
      env:
        ENGINE: ${{ steps.setup.outputs.engine }}
      run: |
        # A damaged cache must not fail the build, which only takes longer without it.
        gpuwheel cache import "$RUNNER_TEMP/gpuwheel-cache.zip" --if-present --engine="$ENGINE" || true
        rm -f "$RUNNER_TEMP/gpuwheel-cache.zip"

    - name: Fetch the shards
      if: inputs.build == 'true' && inputs.from-shards == 'true'
      continue-on-error: true # What is lost is compiled again.
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: shard-of-${{ steps.setup.outputs.family }}-*
        path: ${{ runner.temp }}/gpuwheel/shards

    - name: Build
      id: build
      if: inputs.build == 'true'
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        BACKEND: ${{ inputs.backend }}
        CPU: ${{ inputs.cpu }}
        DEADLINE: ${{ inputs.deadline }}
        ENGINE: ${{ steps.setup.outputs.engine }}
        JOINS: ${{ inputs.from-shards == 'true' }}
        LINK_MODE: ${{ inputs.link }}
        OUTPUT: ${{ inputs.output }}
        PLATFORM: ${{ inputs.platform }}
        SHARD: ${{ inputs.shard }}
        SOURCE: ${{ inputs.source }}
        TORCH: ${{ inputs.torch }}
      run: |
        xargs -r printf '%s\0' <<<"$ARGS" >"$RUNNER_TEMP/gpuwheel/args"
        more=() # The bash on macOS has no mapfile.
        while IFS= read -r -d '' word; do more+=("$word"); done <"$RUNNER_TEMP/gpuwheel/args"
        if [ "$JOINS" = true ] && [ -d "$RUNNER_TEMP/gpuwheel/shards" ]; then
          more+=("--from-shards=$RUNNER_TEMP/gpuwheel/shards")
        fi
        exec gpuwheel build ${SOURCE:+"$SOURCE"} ${BACKEND:+"--backend=$BACKEND"} ${PLATFORM:+"--platform=$PLATFORM"} \
          ${LINK_MODE:+"--link=$LINK_MODE"} ${CPU:+"--cpu=$CPU"} ${TORCH:+"--torch=$TORCH"} \
          ${SHARD:+"--shard=$SHARD"} ${DEADLINE:+"--deadline=$DEADLINE"} \
          --engine="$ENGINE" --output="$OUTPUT" "${more[@]}"

    - name: Export the cache
      id: export
      if: always() && steps.build.outcome != 'skipped' && inputs.cache-size != '0' && inputs.shard == ''
      shell: bash
      env:
        ENGINE: ${{ steps.setup.outputs.engine }}
        JOBS: ${{ strategy.job-total }}
        SIZE: ${{ inputs.cache-size }}
      run: |
        if [ "$SIZE" = 2GB ] && [ "${JOBS:-1}" -gt 4 ]; then SIZE=$((9000 / JOBS))MB; fi
        gpuwheel cache export "$RUNNER_TEMP/gpuwheel-cache.zip" --max-size="$SIZE" --engine="$ENGINE"

    - name: Save the cache
      if: always() && steps.export.outcome == 'success'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/gpuwheel-cache.zip
        key: ${{ steps.setup.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Keep the wheels and the records
      if: always() && steps.build.outcome != 'skipped'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.setup.outputs.name }}
        path: ${{ inputs.output }}
        compression-level: 0
        if-no-files-found: ignore
        overwrite: true

    - name: Sign the build provenance
      if: inputs.build == 'true' && inputs.provenance == 'true' && inputs.shard == ''
      uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
      with:
        subject-path: |
          ${{ inputs.output }}/*.whl
          ${{ inputs.output }}/*.tar.gz
