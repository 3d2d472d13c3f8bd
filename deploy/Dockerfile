# From the root of the repository: docker build -f deploy/Dockerfile -t walpost .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /walpost ./cmd/walpost

# No shell and no C library, but the public certificate authorities.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /walpost /usr/bin/walpost
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/bin/walpost"]
