FROM python:3.15-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint requirements.txt . \
    && useradd --system --uid 10001 argos \
    && install -d -o argos -m 700 /data

USER 10001
WORKDIR /data
ENV ARGOS_DATA_DIR=/data ARGOS_LOG_FORMAT=json
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["argos"]
CMD ["serve", "--bind", "0.0.0.0:8080"]
