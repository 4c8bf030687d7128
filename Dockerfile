# Serves an export on a CPU, without PyTorch. See docs/installing.md.
FROM python:3.14-slim

COPY requirements-predict.txt /source/
RUN pip install --no-cache-dir -r /source/requirements-predict.txt python-multipart starlette uvicorn
COPY . /source/
RUN pip install --no-cache-dir --no-deps /source && useradd --create-home --uid 1000 gridsight

USER 1000
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
# A published port reaches the container from outside, so the server will ask for GRIDSIGHT_TOKEN.
ENTRYPOINT ["gridsight", "serve", "--host", "0.0.0.0"]
CMD ["/model.onnx"]
