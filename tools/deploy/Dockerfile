# A node without CUDA. From the checkout: docker build -f tools/deploy/Dockerfile -t headrace .
FROM debian:12 AS build
COPY . /source
RUN /source/tools/dev build && /source/tools/deploy/runtime-packages /source/build/bin/headrace > /packages

FROM debian:12-slim
COPY --from=build /packages /packages
RUN apt-get update && xargs apt-get install -y --no-install-recommends < /packages \
    && rm -r /var/lib/apt/lists /packages
COPY --from=build /source/build/bin/headrace /usr/local/bin/
USER 65534
EXPOSE 7410
ENTRYPOINT ["headrace"]
CMD ["node", "--listen=0.0.0.0:7410", "--data-root=/data", "--key-file=/etc/headrace/cluster.key"]
