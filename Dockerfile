FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -pgo cmd/subfleet/speed.pgo -ldflags "-s -w -X main.version=$VERSION" -o /subfleet ./cmd/subfleet

# Alpine brings root certificates, wget for health checks, and packages for program handlers.
FROM alpine:3
COPY --from=build /subfleet /usr/local/bin/subfleet
USER 65532:65532
ENTRYPOINT ["subfleet"]
