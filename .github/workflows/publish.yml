# Cytomine's software router installs the newest Docker Hub tag, and reads descriptor.json from the GitHub
# repository of the same name at the git tag of the same name. So nothing but release tags is pushed:
# a tag such as "latest" would hide the release. docs/container.md has the set-up.
name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  publish:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Check that the router will find the image
        env:
          DOCKERHUB_USERNAME: ${{ vars.DOCKERHUB_USERNAME }}
        run: |
          image=$(container/release-name "$DOCKERHUB_USERNAME" "$GITHUB_REPOSITORY" "$GITHUB_REF_NAME")
          echo "IMAGE=$image" >>"$GITHUB_ENV"

      - name: Build the image and the App Engine bundles
        run: make bundle IMAGE="$IMAGE"

      - name: Try the image
        run: docker run --rm --read-only --network none --tmpfs /tmp "$IMAGE" allred demo --out /tmp/demo

      - uses: docker/login-action@v3
        with:
          username: ${{ vars.DOCKERHUB_USERNAME }}
          password: ${{ secrets.DOCKERHUB_TOKEN }}

      - name: Push the image
        run: docker push "$IMAGE"

      - name: Attach the bundles to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.zip
