# Runs the tests that need a real Dagger engine. .ci/run runs all the others.
# The weekly run takes the slow ones.
name: Dagger

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "23 2 * * 0"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ github.event_name == 'schedule' && 330 || 90 }}
    env:
      _EXPERIMENTAL_DAGGER_RUNNER_HOST: tcp://127.0.0.1:1234
      GPUWHEEL_TEST_SECOND_ENGINE: tcp://127.0.0.1:1235
      DAGGER_NO_NAG: "1"
      DO_NOT_TRACK: "1"
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - name: Allow the local engine's sandbox, since the tests compare Dagger with it
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Start two engines of the version that dagger.json names
        run: |
          version=$(jq -r .engineVersion dagger.json)
          curl -fsSL https://dl.dagger.io/dagger/install.sh |
            DAGGER_VERSION="${version#v}" BIN_DIR="$RUNNER_TEMP/bin" sh
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
          docker run --detach --privileged --name engine --volume /var/lib/dagger \
            --publish 127.0.0.1:1234:1234 "registry.dagger.io/engine:$version" \
            --addr tcp://0.0.0.0:1234
          docker run --detach --privileged --name second --volume /var/lib/dagger \
            --publish 127.0.0.1:1235:1234 "registry.dagger.io/engine:$version" \
            --addr tcp://0.0.0.0:1234
      - name: Pin an image to build in
        run: |
          image=$(dagger --silent core container from --address=debian:12 image-ref)
          echo "GPUWHEEL_TEST_IMAGE=$image" >>"$GITHUB_ENV"
      - if: github.event_name != 'schedule'
        run: uv run pytest -m "dagger and not slow"
      - if: github.event_name == 'schedule'
        run: uv run pytest -m "dagger and slow" -n 0
      - if: failure()
        run: docker logs --tail 200 engine
