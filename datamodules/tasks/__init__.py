"""What differs between answering, parsing programs and making scene graphs: samples, grading and export."""
