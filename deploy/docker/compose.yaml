# Untested: only its syntax has been checked. It builds from a checkout. See docs/operations.md.
name: muster

services:
  server:
    build: ../..
    command: [serve, --listen, ":7420", --config, /etc/muster/muster.yaml]
    init: true
    restart: unless-stopped
    stop_grace_period: 45s
    ulimits: {nofile: 65536}
    ports: ["127.0.0.1:7420:7420"]
    volumes:
      - server:/var/lib/muster
      - ./muster.yaml:/etc/muster/muster.yaml:ro

  # Its first start needs an enrolment token in MUSTER_TOKEN. Restarting the container ends its tasks.
  agent:
    build: ../..
    profiles: [agent]
    command: [agent, --pool, containers, --name, agent-1, --data-dir, /var/lib/muster-agent, --run-as, muster-task]
    user: root
    init: true
    restart: unless-stopped
    depends_on: [server]
    environment:
      MUSTER_URL: http://server:7420
      MUSTER_TOKEN: ${MUSTER_TOKEN:-}
    volumes:
      - agent:/var/lib/muster-agent

volumes:
  server:
  agent:
