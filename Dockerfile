FROM python:3.11-slim AS build
RUN python -m venv /opt/leadline
WORKDIR /source
# torch's usual build brings several gigabytes of CUDA. To run `local` models on a GPU, name a CUDA index here.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt .
RUN /opt/leadline/bin/pip install --no-cache-dir --constraint constraints.txt --no-deps --index-url $TORCH_INDEX torch
COPY . .
RUN /opt/leadline/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/leadline /opt/leadline
# The folder exists in the image so that a volume mounted on it belongs to this user.
RUN useradd --create-home --uid 10001 leadline && install -d -o leadline /home/leadline/.cache
USER 10001
WORKDIR /home/leadline
ENV PATH=/opt/leadline/bin:$PATH PYTHONUNBUFFERED=1
EXPOSE 8080
CMD ["leadline", "serve", "--host", "0.0.0.0"]
