apiVersion: v2
name: shop
description: An application for tests, with the shapes of public charts. It knows nothing of federation.
version: 1.0.0
