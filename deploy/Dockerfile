# Built from the root of a checkout. The result holds Claude Code, which is proprietary: do not publish it.
ARG NODE_IMAGE=node:22-bookworm-slim
FROM ${NODE_IMAGE}
WORKDIR /app

COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts && npm cache clean --force

COPY tsconfig.json ./
COPY scripts scripts
COPY src src
COPY console console
RUN node scripts/build.mjs --no-install

COPY deploy/turnhold.config.ts deploy/
EXPOSE 7777
# Not through npm, so that SIGTERM reaches the server itself.
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["serve", "deploy/turnhold.config.ts", "--host", "0.0.0.0"]
