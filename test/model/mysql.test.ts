import { range } from '../support/app.js';
import { describeModel } from './suite.js';

describeModel('mysql', range(8, 301));
