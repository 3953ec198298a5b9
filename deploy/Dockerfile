# From the repository's root: docker build --file deploy/Dockerfile --tag mllkde .
FROM python:3.15-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY kde_tasks kde_tasks
COPY storage storage
COPY flows flows
RUN python -m venv /opt/mllkde \
    && /opt/mllkde/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.15-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/mllkde mllkde
COPY --from=build /opt/mllkde /opt/mllkde
ENV PATH=/opt/mllkde/bin:$PATH
ENV HOME=/var/lib/mllkde
# Numba and Prefect would otherwise write among the packages, which this user cannot.
ENV NUMBA_CACHE_DIR=/var/lib/mllkde/numba
ENV PREFECT_SERVER_UI_STATIC_DIRECTORY=/var/lib/mllkde/ui
ENV PREFECT_SERVER_ANALYTICS_ENABLED=false
ENV DO_NOT_TRACK=1
USER 10001:10001
WORKDIR /var/lib/mllkde
CMD ["mllkde", "--help"]
