//! Checks that a model has a class that can be reported as a defect.

use anyhow::{Result, bail};

use crate::config::Config;
use crate::types::{ClassRole, Classes};

/// Returns the comma-separated names of the defect classes. Fails if there is none.
pub fn require_defect_classes(classes: &Classes, config: &Config) -> Result<String> {
    let defect_names = join_class_names(classes, |role| role == ClassRole::Defect);
    if defect_names.is_empty() {
        let all_names = join_class_names(classes, |_| true);
        let advice = if config.model.close_look {
            "list them in model.defects"
        } else {
            "leave out --no-close-look, or set model.defects"
        };
        bail!("none of the model's classes ({all_names}) is a defect, so nothing would ever be reported; {advice}");
    }
    Ok(defect_names)
}

fn join_class_names(classes: &Classes, is_included: fn(ClassRole) -> bool) -> String {
    let names: Vec<_> =
        classes.iter().filter(|class| is_included(class.role)).map(|class| class.name.as_str()).collect();
    names.join(", ")
}
