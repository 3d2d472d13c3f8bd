package postgres

// PublicationMark is the comment by which every release knows a publication that walpost made.
const PublicationMark = "Kept by walpost, which adds each table that it captures."
