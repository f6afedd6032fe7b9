# `allred cytomine watch`, beside the containers of Cytomine's own compose.yaml. See docs/container.md.
name: allred

services:
  watch:
    build: ..
    command: [allred, cytomine, watch]
    environment:
      # Core itself: Cytomine's web server does not pass on /api.
      CYTOMINE_HOST: ${CYTOMINE_HOST:-http://core:8080}
      # Where people open Cytomine, for the report's links.
      ALLRED_VIEWER_URL: ${ALLRED_VIEWER_URL:-}
      CYTOMINE_PUBLIC_KEY: ${CYTOMINE_PUBLIC_KEY:?set it to the public key of the app's account}
      CYTOMINE_PRIVATE_KEY: ${CYTOMINE_PRIVATE_KEY:?set it to the private key of the app's account}
    restart: unless-stopped
    # Process 1 ignores a stop signal until it has a handler for it.
    init: true
    stop_grace_period: 1m
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks:
      cytomine:
        # Cytomine's containers have fixed addresses. Left to choose, Docker could give one away after a reboot.
        ipv4_address: ${ALLRED_ADDRESS:-172.16.238.200}

networks:
  cytomine:
    name: ${CYTOMINE_NETWORK:-cytomine_host_network}
    external: true
