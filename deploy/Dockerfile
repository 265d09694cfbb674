# From the top of the repository: docker build --file deploy/Dockerfile --tag ebb .
# glibc 2.34 and later can look names up from a static binary.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN deploy/image stage /contents

FROM scratch
COPY --from=build /contents /
USER 65532:65532
ENTRYPOINT ["/ebb"]
CMD ["serve"]
