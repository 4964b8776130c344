//! What is known of an image file before it is decoded.

pub(super) struct Header {
    /// The height and width, once the image is upright.
    pub sides: [usize; 2],
    pub has_colour: bool,
    pub has_alpha: bool,
    /// Whether its values have more than 8 bits.
    pub is_deep: bool,
    /// The bytes of its decoded pixels.
    pub bytes: u64,
}

impl Header {
    /// The memory that decoding the image and resizing it to `[height, width]` takes.
    pub fn workspace(&self, size: [usize; 2]) -> u64 {
        // The decoder's buffers, and later the crop, are each about as large as the image. Resizing keeps four f32 for
        // each pixel of the result, and of an image that has been resized along one side.
        let [new_side, old_side] = [size, self.sides].map(|[height, width]| height.max(width) as u64);
        let resizing = if size == self.sides { 0 } else { new_side.saturating_mul(16 * (new_side + old_side)) };
        self.bytes.saturating_mul(2).saturating_add(resizing)
    }
}
