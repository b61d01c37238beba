use pyo3::prelude::*;

extern "C" {
    fn negate_on_device(values: *mut f32, count: i32);
}

#[pyfunction]
fn negate(address: usize, count: i32) {
    unsafe { negate_on_device(address as *mut f32, count) }
}

#[pymodule]
fn handmade(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(negate, module)?)
}
