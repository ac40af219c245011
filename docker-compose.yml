services:
  terret:
    build:
      context: .
      args:
        EXTRAS: ${TERRET_EXTRAS:-}
    ports:
      # Plain HTTP, so only for this machine or a proxy on it.
      - 127.0.0.1:3000:3000
    volumes:
      - data:/data
    # Each is passed on if it is set in the shell or in .env.
    environment:
      - TERRET_API_KEY
      - TERRET_MASTER_KEY
      - TERRET_OTHER_MASTER_KEYS
      - ANTHROPIC_API_KEY
      - OPENAI_API_KEY
      - GEMINI_API_KEY
      - OPENROUTER_API_KEY
    restart: unless-stopped
    # Running tasks get 60 seconds to finish, and then their files are saved.
    stop_grace_period: 2m

volumes:
  data:
