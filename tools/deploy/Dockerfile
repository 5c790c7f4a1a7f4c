# A node without CUDA. From the checkout: docker build -f tools/deploy/Dockerfile -t headrace .
# Mount the data at /data, and at /etc/headrace/cluster.key a key that user 65534 can read.
FROM debian:12 AS build
COPY . /source
RUN /source/tools/dev deb

FROM debian:12-slim
COPY --from=build /source/dist /dist
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates /dist/*.deb \
    && rm -r /var/lib/apt/lists /dist \
    && install -d -m 1777 /var/cache/headrace
# The user has no home. Mount a volume here to keep indexes when the container is replaced.
ENV HEADRACE_CACHE_DIR=/var/cache/headrace
VOLUME /var/cache/headrace
USER 65534
EXPOSE 7410
ENTRYPOINT ["headrace"]
CMD ["node", "--listen=0.0.0.0:7410", "--data-root=/data", "--key-file=/etc/headrace/cluster.key"]
