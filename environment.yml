# micromamba create -f environment.yml, or conda env create; then `pip install --no-deps .` in it.
# For a GPU, add `cupy`. cuDF is not on conda-forge: take it from PyPI, through the extra `cudf12` or `cudf13`.
name: xaio-gpu
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - numpy>=1.26
  - pandas>=2.2
  - numba>=0.61
  - pyarrow>=21
  - narwhals>=2.0.1
  - openpyxl>=3.1
  - tqdm>=4.66
  - pytest>=8
  - polars>=1.20
  - scikit-learn>=1.7
  - shap>=0.47.2
  - treelite>=4.8
  - matplotlib-base>=3.8
  - dask>=2025.1
  - pip
  - pip:
      - python-calamine>=0.12  # conda-forge's is older
