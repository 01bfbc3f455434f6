# The ONNX standard's own cases for each operator. The long tests of models fetch
# PyTorch, scikit-learn and ONNX Runtime themselves, through scripts/conda-env.

TEST_PACKAGES += libonnx-testdata
