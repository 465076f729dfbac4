# Builds the binaries and the image when a tag such as v0.2.0 is pushed, and puts the binaries into a draft release.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version in Cargo.toml
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  binary:
    needs: version
    strategy:
      matrix:
        include:
          # A binary runs only where the C library is at least as new as the one that it was built with.
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: windows-2025, target: x86_64-pc-windows-msvc}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      NAME: muster-${{ github.ref_name }}-${{ matrix.target }}
      # The TLS library would otherwise need an assembler on Windows.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          MUSTER_COMMIT=${GITHUB_SHA::7} cargo +1.95 install --locked --path . --root "$NAME" --no-track
          "$NAME/bin/muster" --version
      - name: Pack
        run: |
          cp README.md CHANGELOG.md LICENSE-* "$NAME"
          if [[ $RUNNER_OS == Windows ]]; then 7z a "$NAME.zip" "$NAME"; else tar -czf "$NAME.tar.gz" "$NAME"; fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: ${{ env.NAME }}.*
          if-no-files-found: error

  image:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
      - name: Build and push
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker build -f deploy/Dockerfile --build-arg "MUSTER_COMMIT=${GITHUB_SHA::7}" -t "$image" .
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"

  release:
    needs: [binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum muster-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --notes "See CHANGELOG.md." muster-* SHA256SUMS
