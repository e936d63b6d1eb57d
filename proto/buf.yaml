version: v2
modules:
  - path: .
    excludes: [third_party] # its names are fixed by the Open Inference Protocol
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
