int area(int width, int height);
int is_past_edge(void);
int pitch(int width, int alignment);
int tiles_across(int width, int tile);
