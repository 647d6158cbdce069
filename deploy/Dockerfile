# From the top of the repository: docker build --file deploy/Dockerfile --tag amqpwire .
FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:22-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/amqpwire
# The image's user "node", by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/node
ENTRYPOINT ["amqpwire"]
