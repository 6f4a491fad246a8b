#!/bin/sh
# Builds an archive in dist/ for each OS/ARCH argument, and their checksums. Run it through `make dist`.
set -eu
rm -rf dist
mkdir dist
for platform; do
  mkdir dist/stage
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -buildvcs=auto -trimpath -ldflags '-s -w' -o dist/stage/muster ./cmd/muster
  # The name takes the version from the binary, so that it agrees with `muster version`.
  version=$(go version -m dist/stage/muster | awk '$1 == "mod" { gsub(/[()]/, "", $3); print $3 }')
  name=muster-$version-${platform%/*}-${platform#*/}
  cp -R LICENSE README.md CHANGELOG.md docs deploy dist/stage
  chmod -R u=rwX,go=rX dist/stage
  mv dist/stage "dist/$name"
  COPYFILE_DISABLE=1 tar -C dist --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
cat SHA256SUMS
