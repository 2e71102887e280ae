# From the repository's root: docker build --file deploy/Dockerfile --tag flotilla:0.1.0 .
FROM debian:12-slim AS build
COPY . /source
RUN /source/run package

FROM debian:12-slim
COPY --from=build /source/build/packages/flotilla_*.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/flotilla_*.deb \
    && rm -r /tmp/flotilla_*.deb /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /work --create-home flotilla
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["flotilla"]
