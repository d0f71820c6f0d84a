FROM python:3.12-slim AS build
# Comma-separated, as in: --build-arg EXTRAS=mail,voice
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY vaultos ./vaultos
COPY obsidian-plugin ./obsidian-plugin
RUN python -m venv /opt/vaultos \
    && /opt/vaultos/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.12-slim
# The owner of the vault on the host, so that new notes are theirs.
ARG UID=1000
ARG GID=1000
RUN test "$UID" != 0 \
    && groupadd --non-unique --gid "$GID" vaultos \
    && useradd --non-unique --no-log-init --uid "$UID" --gid "$GID" --home-dir /device vaultos \
    && install -d -m 700 -o "$UID" -g "$GID" /device
COPY --from=build /opt/vaultos /opt/vaultos
ENV PATH=/opt/vaultos/bin:$PATH \
    VAULTOS_HOME=/device \
    VAULTOS_VAULT=/vault \
    HF_HOME=/device/models
USER vaultos
WORKDIR /device
VOLUME /device
ENTRYPOINT ["vaultos"]
CMD ["serve"]
