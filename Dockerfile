# The full image has a compiler, for extra packages that have no wheel.
FROM python:3.14 AS build
RUN python -m venv /opt/failsoft
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/failsoft/bin/pip install --constraint constraints.txt .
# Without the pins, so that a model's own library versions win.
ARG EXTRA_PACKAGES=""
RUN --mount=type=cache,target=/root/.cache/pip \
    [ -z "$EXTRA_PACKAGES" ] || /opt/failsoft/bin/pip install $EXTRA_PACKAGES

FROM python:3.14-slim
# LightGBM, and scikit-learn when it is built from source, use the system's OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home failsoft \
    && install --directory --owner failsoft --group failsoft /workspace /state
COPY --from=build /opt/failsoft /opt/failsoft
ENV PATH=/opt/failsoft/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    FAILSOFT_DIR=/workspace \
    FAILSOFT_STATE_DIR=/state \
    FAILSOFT_HOST=0.0.0.0
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /home/failsoft
EXPOSE 8000
# Process 1 ignores a signal that it has no handler for, and Python has this one from its start.
STOPSIGNAL SIGINT
CMD ["failsoft", "serve"]
