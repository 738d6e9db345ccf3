//! Finds the files that rustc wrote for each unit in the folders that units share.

use std::path::PathBuf;

use foldhash::HashMap;
use toki_cargo::{Unit, hash_of_product};
use toki_model::Result;

use super::contents::BuildOutput;
use crate::files::disk;

/// The files in the profiles' `deps` and `examples`, by their profile and the hash in their names.
pub(crate) struct Products(HashMap<(PathBuf, String), Vec<PathBuf>>);

impl Products {
    pub(crate) fn of(output: &BuildOutput) -> Result<Self> {
        let mut products = HashMap::<_, Vec<_>>::default();
        for profile in &output.profiles {
            for folder in ["deps", "examples"] {
                for file in disk::children(&profile.join(folder))? {
                    if let Some(hash) = file.file_name().to_str().and_then(hash_of_product) {
                        products
                            .entry((profile.clone(), hash.into()))
                            .or_default()
                            .push(file.path());
                    }
                }
            }
        }
        Ok(Self(products))
    }

    pub(crate) fn of_unit(&self, unit: &Unit) -> &[PathBuf] {
        self.0.get(&(unit.profile().into(), unit.hash().into())).map_or(&[], Vec::as_slice)
    }
}
