//! The address of a MAVLink component.

#[derive(Clone, Copy, PartialEq)]
pub struct ComponentAddress {
    pub system_id: u8,
    pub component_id: u8,
}
