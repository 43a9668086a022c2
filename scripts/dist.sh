#!/usr/bin/env bash
# Writes release archives and their checksums to dist/.
#
#   scripts/dist.sh VERSION [OS/ARCH...]
set -euo pipefail
cd "$(dirname "$0")/.."

version=$1
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

rm -rf dist
for platform in "$@"; do
	name=subfleet_${version}_${platform/\//_}
	mkdir -p "dist/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
		go build -trimpath -pgo cmd/subfleet/speed.pgo -ldflags "-s -w -X main.version=$version" -o "dist/$name/subfleet" ./cmd/subfleet
	cp -R LICENSE ./*.md docs deploy examples "dist/$name"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi | tee SHA256SUMS
