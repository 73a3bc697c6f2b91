package:
  name: saxpy
  version: "1.0"

source:
  path: ..

build:
  skip: true  # [not linux]
  string: cuda{{ cuda_compiler_version | replace(".", "") }}_h{{ PKG_HASH }}  # [cuda_compiler_version != "None"]
  string: cpu_h{{ PKG_HASH }}  # [cuda_compiler_version == "None"]

requirements:
  build:
    - {{ compiler("c") }}
    - {{ compiler("cxx") }}
    - {{ compiler("cuda") }}  # [cuda_compiler_version != "None"]
    - {{ stdlib("c") }}
    - asbuilt
    - cmake
    - make
  host:
    - cuda-version {{ cuda_compiler_version }}  # [cuda_compiler_version != "None"]
    - python
  run:
    - python

test:
  requires:
    - asbuilt
  imports:
    - saxpy
  commands:
    - asbuilt audit --conda
