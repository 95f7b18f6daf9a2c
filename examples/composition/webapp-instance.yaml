apiVersion: kro.run/v1alpha1
kind: WebApp
metadata:
  name: shop
  namespace: default
spec:
  image: example.com/shop:1
  settings:
    CURRENCY: EUR
