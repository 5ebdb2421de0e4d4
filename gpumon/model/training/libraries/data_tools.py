"""These libraries read and prepare data. Time in them belongs to the line that calls them."""

from gpumon.model.training.library import Library

_PACKAGES = """
    numpy scipy pandas polars pyarrow dask xarray numba sklearn h5py tables zarr lmdb scanpy
    PIL cv2 skimage imageio tifffile albumentations imgaug kornia av decord pydicom nibabel rasterio
    librosa soundfile nltk spacy tokenizers sentencepiece datasets webdataset tensorflow_datasets
    einops networkx rdkit requests urllib3 fsspec boto3 botocore yaml
"""

LIBRARY = Library(tuple(_PACKAGES.split()), trains=False)
